/* The generated handle on our BPF object, after the types that it names. */
#pragma once

#include "records.h"

#include <tracer.skel.h>

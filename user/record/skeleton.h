/* The generated handle on our BPF object, after the types that it names. */
#pragma once

#include "call_records.h"
#include "mpi_records.h"
#include "records.h"

#include <tracer.skel.h>

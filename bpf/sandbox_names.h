/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What the recorder's sandboxes call themselves, by which BPF tells them from its other children. */
#pragma once

#define SANDBOX_COMM "otf2-sandbox"
#define SPAWNER_COMM "otf2-spawner"

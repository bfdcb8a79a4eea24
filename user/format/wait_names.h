/* The regions that stand for a thread's waits in an archive. */
#pragma once

#define RUNNABLE_REGION "[runnable]"
#define SLEEPING_REGION "[sleeping]"
#define BLOCKED_REGION "[blocked]"

/* Moore Threads' MUSA runtime. */
#define NAME(name) musa##name
#define KIND MUSA
#include "like_cudart.h"

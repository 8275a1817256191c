/* AMD's HIP runtime. */
#define NAME(name) hip##name
#define KIND ROCM
#include "like_cudart.h"

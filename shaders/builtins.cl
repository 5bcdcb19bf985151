// The builtins that we supply, because libclc lacks them or has them wrong or slow.
#include "atomics.cl"
#include "exponentials.cl"
#include "floats.cl"
#include "halves.cl"
#include "images.cl"
#include "integers.cl"
#include "trigonometry.cl"
#include "work_items.cl"

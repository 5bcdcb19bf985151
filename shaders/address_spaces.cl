// Which memory a generic pointer points into.
#include "prelude.h"

OVERLOAD bool lane_is_local(const void *);
OVERLOAD bool lane_is_private(const void *);

local void *__to_local(void *p) { return lane_is_local(p) ? (local void *)p : 0; }
private void *__to_private(void *p) { return lane_is_private(p) ? (private void *)p : 0; }
global void *__to_global(void *p) { return lane_is_local(p) || lane_is_private(p) ? 0 : (global void *)p; }

uint each_get_fence_void(const void *p) { return lane_is_local(p) ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE; }

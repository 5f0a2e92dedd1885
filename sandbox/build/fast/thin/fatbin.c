// Stands for the file in which nvcc embeds the machine code. This one only points to it, so
// that the host code can be compiled while ptxas is still running.
#include "fatbinary_section.h"

extern "C" __attribute__((visibility("hidden"))) const unsigned long long fuseloop_fatbin[];
static const __fatBinC_Wrapper_t __fatDeviceText
    __attribute__((aligned(8), section(".nvFatBinSegment"))) = {
        FATBINC_MAGIC, FATBINC_VERSION, fuseloop_fatbin, 0};

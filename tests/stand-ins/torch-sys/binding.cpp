#include <torch/version.h>

extern "C" int patch_of_headers() { return TORCH_VERSION_PATCH; }

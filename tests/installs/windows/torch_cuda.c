// STAND-IN for torch_cuda.dll, which no reachable registry has. What it imports is real.
__declspec(dllimport) int cudaRuntimeGetVersion(int *);
__declspec(dllimport) int cuptiGetVersion(int *);
__declspec(dllimport) int get_num_threads(void) __asm__("?get_num_threads@at@@YAHXZ");

__declspec(dllexport) int warp_size(void) __asm__("?warp_size@cuda@at@@YAHXZ");
int warp_size(void) {
    int version;
    return cudaRuntimeGetVersion(&version) + cuptiGetVersion(&version) + get_num_threads();
}

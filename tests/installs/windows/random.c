// STAND-IN for bcryptprimitives.dll, which Rust's standard library imports and wine 8.0 lacks.
unsigned char SystemFunction036(void *buffer, unsigned length);

__declspec(dllexport) int ProcessPrng(void *buffer, unsigned long long length) { return SystemFunction036(buffer, length); }

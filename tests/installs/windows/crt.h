// STAND-IN for the headers of Microsoft's C and C++ libraries: just what CUDA's own headers need of them.
#pragma once
#define _CRTIMP
#define _ACRTIMP
#define _DCRTIMP
#define _CRT_JIT_INTRINSIC
#define __CRTDECL __cdecl
#define NULL 0

typedef unsigned long long size_t;
typedef long clock_t;

extern "C" {
__declspec(noreturn) void exit(int);
int atexit(void (*)(void));
unsigned short _byteswap_ushort(unsigned short);
unsigned long _byteswap_ulong(unsigned long);
unsigned long long _byteswap_uint64(unsigned long long);
double _j0(double), _j1(double), _jn(int, double), _y0(double), _y1(double), _yn(int, double);
}

template <class T> bool signbit(T) throw();
template <class T> bool isinf(T) throw();
template <class T> bool isnan(T) throw();
template <class T> bool isfinite(T) throw();

namespace std {
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <class T> constexpr bool is_arithmetic_v = false;
template <class A, class B> using _Common_float_type_t = double;
template <class T, class U> constexpr T &&forward(U &&value) { return static_cast<T &&>(value); }
}

// STAND-IN for the static part of Microsoft's C runtime: just enough to start a Rust program or DLL.
// It is compiled three times, so that a program's entry point is not linked into a DLL.
typedef void (*Callback)(void);
void run_initialisers(void);

#if defined PROGRAM
int main(int, char **);
void exit(int);
int _crt_atexit(Callback);

int atexit(Callback function) { return _crt_atexit(function); }

void mainCRTStartup(void) {
    run_initialisers();
    exit(main(0, 0));  // Rust asks Windows for the arguments itself.
}

#elif defined LIBRARY
int _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
    if (reason == 1) run_initialisers();
    return 1;
}

#elif defined SHARED
// The linker sorts sections by the text after `$`, so each pair brackets what other objects put between them.
#define IN(name) __attribute__((section(name), used))
IN(".CRT$XCA") const Callback first_initialiser = 0;
IN(".CRT$XCZ") const Callback last_initialiser = 0;
IN(".CRT$XLA") const Callback before_thread_callbacks = 0;
IN(".CRT$XLZ") const Callback after_thread_callbacks = 0;
IN(".tls") char thread_data_start = 1;
IN(".tls$ZZZ") char thread_data_end = 1;

unsigned _tls_index;
int _fltused;
const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zero_fill, flags;
} _tls_used = {&thread_data_start, &thread_data_end, &_tls_index, &before_thread_callbacks + 1};
const void *const type_info_vtable __asm__("??_7type_info@@6B@") = 0;

void _initterm(const Callback *, const Callback *);
void run_initialisers(void) { _initterm(&first_initialiser, &last_initialiser); }
// Stack probes, __chkstk, come from ntdll.
#endif

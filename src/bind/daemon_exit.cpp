// Parks a daemon thread that an exiting Python ends in the middle of one of our calls.
//
// Before 3.14, Python ends a thread that asks for the GIL too late with pthread_exit, and glibc
// then unwinds its stack. Our destructors would release Python objects without the GIL, and the
// first noexcept frame would abort the process. Any step that runs Python code can start this,
// nanobind's own included, so no set of try blocks could cover it.
//
// But the unwinder asks a frame's personality routine before it runs anything in that frame
// (Itanium C++ ABI, "Exception Handling", 1.6). The linker's --wrap makes this the routine of the
// whole extension, and of nothing else. It stops the thread for good, as 3.14 does itself.
#include <unistd.h>
#include <unwind.h>

extern "C" {

using Personality = _Unwind_Reason_Code(int, _Unwind_Action, _Unwind_Exception_Class,
                                        _Unwind_Exception*, _Unwind_Context*);
Personality usual_personality asm("__real___gxx_personality_v0");
[[gnu::used]] Personality parking_personality asm("__wrap___gxx_personality_v0");

_Unwind_Reason_Code parking_personality(int version, _Unwind_Action actions,
                                        _Unwind_Exception_Class kind, _Unwind_Exception* exception,
                                        _Unwind_Context* context) {
  if ((actions & _UA_FORCE_UNWIND) != 0)
    while (true) pause();
  return usual_personality(version, actions, kind, exception, context);
}

}  // extern "C"

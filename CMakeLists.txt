# Builds src/ into the extension module pyonednn._native, with its type stub.
cmake_minimum_required(VERSION 3.26)
project(pyonednn LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Threads REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

add_subdirectory(third_party/xbyak)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
set(PYONEDNN_SANITIZE "" CACHE STRING "address (with undefined behaviour), thread, or nothing")
if(PYONEDNN_SANITIZE)
  set(keep_symbols NOSTRIP)
endif()
nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS ${keep_symbols} ${sources})
target_include_directories(_native PRIVATE src)
target_link_libraries(_native PRIVATE xbyak Threads::Threads)
# For src/bind/daemon_exit.cpp.
target_link_options(_native PRIVATE LINKER:--wrap=__gxx_personality_v0)

# Most files spend their time parsing Xbyak. `make` turns this off, since clang-tidy cannot read it.
target_precompile_headers(_native PRIVATE src/jit/emitter.hpp)

# No fused multiply-add: a result's bits must not depend on the compiler.
target_compile_options(_native PRIVATE -Wall -Wextra -ffp-contract=off)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64)$")
  # Only generated code may use more than the baseline, whatever the compiler's default is.
  target_compile_options(_native PRIVATE -march=x86-64)
endif()

if(PYONEDNN_SANITIZE STREQUAL "address")
  # Unoptimized, so that no faulty operation is folded away before it is checked.
  set(checks -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(_native PRIVATE ${checks} -O0 -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(_native PRIVATE ${checks})
elseif(PYONEDNN_SANITIZE STREQUAL "thread")
  # The rest runs under the GIL.
  list(FILTER sources INCLUDE REGEX "/src/runtime/|/src/bind/program")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-fsanitize=thread;-g1")
  target_link_options(_native PRIVATE -fsanitize=thread)
endif()

nanobind_add_stub(stub MODULE _native OUTPUT _native.pyi
  PYTHON_PATH $<TARGET_FILE_DIR:_native> DEPENDS _native)

install(TARGETS _native LIBRARY DESTINATION pyonednn)
install(FILES "${PROJECT_BINARY_DIR}/_native.pyi" DESTINATION pyonednn)

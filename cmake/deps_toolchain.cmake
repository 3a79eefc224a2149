# The compiler and libraries in .deps/, usable without activating that environment.
get_filename_component(SHOAL_DEPS ${CMAKE_CURRENT_LIST_DIR}/../.deps ABSOLUTE)
# pip builds a copy of the sources, and packaging/pip_backend.py says in which environment.
if(DEFINED ENV{SHOAL_DEPS})
  set(SHOAL_DEPS $ENV{SHOAL_DEPS})
endif()
set(triple ${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu)

set(CMAKE_C_COMPILER ${SHOAL_DEPS}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${SHOAL_DEPS}/bin/${triple}-g++)
set(CMAKE_CXX_COMPILER_LAUNCHER ${SHOAL_DEPS}/bin/ccache depend_mode=true)
list(PREPEND CMAKE_PREFIX_PATH ${SHOAL_DEPS})
set(CMAKE_BUILD_RPATH ${SHOAL_DEPS}/lib)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-B${SHOAL_DEPS}/libexec/mold -L${SHOAL_DEPS}/lib -Wl,--as-needed")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "${CMAKE_EXE_LINKER_FLAGS_INIT}")

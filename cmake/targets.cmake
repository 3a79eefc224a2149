file(CONFIGURE OUTPUT precompiled.cc CONTENT "")
add_library(shoal_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cc)
target_link_libraries(shoal_precompiled PRIVATE fmt::fmt Threads::Threads)
target_precompile_headers(shoal_precompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/precompiled.h)

function(use_precompiled_headers target)
  if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  endif()
  target_precompile_headers(${target} REUSE_FROM shoal_precompiled)
  # ccache needs this flag.
  target_compile_options(${target} PRIVATE -fpch-preprocess)
endfunction()

# shoal_library(NAME FOLDERS ... [PUBLIC ...] [PRIVATE ...])
# A static library shoal_NAME of the .cc files directly in FOLDERS. A part can call only what it
# lists, so the linker enforces the layering.
function(shoal_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_library(shoal_${name} STATIC ${sources})
  target_include_directories(shoal_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(shoal_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  use_precompiled_headers(shoal_${name})
endfunction()

# shoal_test(NAME FOLDERS ... LIBRARIES ...)
# A GoogleTest program NAME_test of the .cc files directly in FOLDERS, registered with CTest.
function(shoal_test name)
  cmake_parse_arguments(arg "" "" "FOLDERS;LIBRARIES" ${ARGN})
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE shoal_test_support ${arg_LIBRARIES})
  use_precompiled_headers(${name}_test)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 LABELS ${name})
endfunction()

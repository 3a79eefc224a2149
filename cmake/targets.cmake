# shoal_library(NAME FOLDERS ... [PUBLIC ...] [PRIVATE ...])
# A static library shoal_NAME of the .cc files directly in FOLDERS. A part can call only what it
# lists, so the linker enforces the layering.
function(shoal_library name)
  cmake_parse_arguments(arg "" "" "FOLDERS;PUBLIC;PRIVATE" ${ARGN})
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_library(shoal_${name} STATIC ${sources})
  # Highway includes such a file again for each instruction set.
  foreach(source ${sources})
    file(STRINGS ${source} repeats REGEX "hwy/foreach_target.h")
    if(repeats)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  target_include_directories(shoal_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(shoal_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# shoal_test(NAME FOLDERS ... LIBRARIES ...)
# A GoogleTest program NAME_test of the .cc files directly in FOLDERS, registered with CTest.
function(shoal_test name)
  cmake_parse_arguments(arg "" "" "FOLDERS;LIBRARIES" ${ARGN})
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE shoal_test_support ${arg_LIBRARIES})
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 300 LABELS ${name})
endfunction()

# shoal_module(NAME SOURCE LIBRARY...)
# The module libshoal_NAME.so, which exports what SOURCE defines.
function(shoal_module name source)
  add_library(shoal_${name} MODULE ${source})
  target_link_libraries(shoal_${name} PRIVATE ${ARGN})
  target_link_options(shoal_${name} PRIVATE LINKER:--exclude-libs,ALL)
  if(NOT SHOAL_SANITIZE)
    target_link_options(shoal_${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(shoal_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endfunction()

# shoal_protobuf(TARGET NAME)
# Compiles proto/NAME.proto into TARGET, which includes it as shoal_proto/NAME.pb.h.
function(shoal_protobuf target name)
  set(generated ${PROJECT_BINARY_DIR}/shoal_proto)
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(OUTPUT ${generated}/${name}.pb.cc ${generated}/${name}.pb.h
                     COMMAND protobuf::protoc --cpp_out=${generated} -I${PROJECT_SOURCE_DIR}/proto ${name}.proto
                     DEPENDS ${PROJECT_SOURCE_DIR}/proto/${name}.proto)
  add_custom_target(shoal_${name}_schema DEPENDS ${generated}/${name}.pb.cc)
  # Building shoal_proto makes all the generated headers, which the linter reads.
  add_dependencies(shoal_proto shoal_${name}_schema)
  add_dependencies(${target} shoal_${name}_schema)
  target_sources(${target} PRIVATE ${generated}/${name}.pb.cc)
  set_source_files_properties(${generated}/${name}.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
endfunction()

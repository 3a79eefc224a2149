# `cmake --install` gives these components, which go on using the libraries of the environment:
#   runtime      the command, its modules and the client library
#   development  the client's headers, and the package for find_package(shoal)
#   manual       the pages of the manual, and shell completions
# Two more are installed only by name, for the packages:
#   python       the Python package
#   bundle       those libraries. It comes last, and changes what is installed to use them
include(CMakePackageConfigHelpers)

# Appends to `result` each libshoal_NAME.so that `folder` or one below it defines.
function(shoal_find_modules folder result)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL MODULE_LIBRARY AND NOT target STREQUAL shoal_python)
      list(APPEND ${result} ${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    shoal_find_modules(${child} ${result})
  endforeach()
  return(PROPAGATE ${result})
endfunction()

# The tests, which have modules too, are added later.
set(modules)
shoal_find_modules(${PROJECT_SOURCE_DIR} modules)
add_custom_target(shoal_all)
add_dependencies(shoal_all shoal shoal_client shoal_python ${modules})

# Built as installed: CMake would otherwise leave an empty entry, the working folder, in the path.
set_target_properties(shoal shoal_client ${modules} PROPERTIES
  INSTALL_RPATH "${CMAKE_BUILD_RPATH}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS shoal shoal_client EXPORT shoal
        RUNTIME DESTINATION bin COMPONENT runtime
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development)
install(TARGETS ${modules} LIBRARY DESTINATION lib COMPONENT runtime)

# A linker with a system root of its own looks for the library's dependencies only inside that.
target_link_options(shoal_client INTERFACE $<INSTALL_INTERFACE:LINKER:--allow-shlib-undefined>)
write_basic_package_version_file(shoal-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(DIRECTORY include/shoal DESTINATION include COMPONENT development)
install(EXPORT shoal NAMESPACE shoal:: FILE shoal-config.cmake DESTINATION lib/cmake/shoal
        COMPONENT development)
install(FILES ${PROJECT_BINARY_DIR}/shoal-config-version.cmake DESTINATION lib/cmake/shoal
        COMPONENT development)

install(FILES LICENSE README.md DESTINATION share/doc/shoal COMPONENT manual)
install(DIRECTORY docs DESTINATION share/doc/shoal COMPONENT manual)
set(shells bash zsh fish)
set(scripts bash-completion/completions/shoal zsh/site-functions/_shoal fish/vendor_completions.d/shoal.fish)
foreach(shell script IN ZIP_LISTS shells scripts)
  install(CODE "
    execute_process(COMMAND [[$<TARGET_FILE:shoal>]] completion ${shell}
                    OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/share/${script}\" \"\${text}\")"
    COMPONENT manual)
endforeach()

install(CODE "
  execute_process(COMMAND [[${SHOAL_DEPS}/bin/python]] [[${PROJECT_SOURCE_DIR}/packaging/bundle.py]]
                          \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" [[--environment=${SHOAL_DEPS}]]
                          [[--build=${PROJECT_BINARY_DIR}]] [[--strip=${CMAKE_STRIP}]]
                  COMMAND_ERROR_IS_FATAL ANY)"
  COMPONENT bundle EXCLUDE_FROM_ALL)

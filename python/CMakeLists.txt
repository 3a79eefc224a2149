find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
# Not Python_SITELIB, which under pip may be that of a virtual environment.
find_package(nanobind CONFIG REQUIRED HINTS ${Python_STDLIB}/site-packages/nanobind/cmake)

# build/python/shoal/ is the package: the extension, and links to the sources and to the command.
set(package ${CMAKE_CURRENT_BINARY_DIR}/shoal)
nanobind_add_module(shoal_python STABLE_ABI NB_DOMAIN shoal NB_SUPPRESS_WARNINGS
                    native/module.cc native/options.cc)
set_target_properties(shoal_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH "$ORIGIN/lib;${CMAKE_BUILD_RPATH}")
target_include_directories(shoal_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(shoal_python PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(shoal_python PRIVATE shoal::client shoal_old_runtime)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py *.pyi py.typed)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${source} ${CMAKE_CURRENT_BINARY_DIR}/${source} SYMBOLIC)
endforeach()
file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ../../../bin/shoal ${package}/bin/shoal SYMBOLIC)

# In a wheel, the package's folder is the prefix.
install(TARGETS shoal_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY shoal/ DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)

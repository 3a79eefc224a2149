find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
find_package(nanobind CONFIG REQUIRED HINTS ${Python_SITELIB}/nanobind/cmake)

# build/python/shoal/ is the package: the extension, and links to the sources and to the command.
set(package ${PROJECT_BINARY_DIR}/python/shoal)
nanobind_add_module(shoal_python STABLE_ABI NB_DOMAIN shoal NB_SUPPRESS_WARNINGS
                    native/module.cc native/options.cc)
set_target_properties(shoal_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
target_include_directories(shoal_python PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(shoal_python PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
target_link_libraries(shoal_python PRIVATE shoal::client shoal_old_runtime)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/shoal
     shoal/*.py shoal/*.pyi shoal/py.typed shoal/torch/*.py)
file(MAKE_DIRECTORY ${package}/torch ${package}/bin)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/shoal/${source} ${package}/${source} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../../bin/shoal ${package}/bin/shoal SYMBOLIC)

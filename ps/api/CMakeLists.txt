add_library(shoal_old_runtime OBJECT runtime/old_runtime.cc)
set_target_properties(shoal_old_runtime PROPERTIES CXX_VISIBILITY_PRESET hidden)

# libshoal.so, the public client.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(shoal_client SHARED ${sources})
add_library(shoal::client ALIAS shoal_client)
set_target_properties(shoal_client PROPERTIES
  OUTPUT_NAME shoal EXPORT_NAME client SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(shoal_client PUBLIC cxx_std_20)
target_compile_definitions(shoal_client PRIVATE SHOAL_BUILDING_LIBRARY)
target_include_directories(shoal_client PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:include>)
target_link_options(shoal_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections)

# The shared Cap'n Proto needs a newer libstdc++ than a user's process may have.
find_library(SHOAL_CAPNP_ARCHIVE libcapnp.a REQUIRED)
find_library(SHOAL_KJ_ARCHIVE libkj.a REQUIRED)
target_link_libraries(shoal_client PRIVATE
  shoal_old_runtime "$<LINK_LIBRARY:WHOLE_ARCHIVE,${SHOAL_CAPNP_ARCHIVE},${SHOAL_KJ_ARCHIVE}>"
  shoal_ps_client)

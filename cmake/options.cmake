if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Hot loops ask for more themselves; -O3 everywhere only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Most of a file's compile time goes to the headers and templates that its neighbours share.
option(CMAKE_UNITY_BUILD "Compile each target's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The same static libraries go into programs and into shared modules.
add_compile_options(-fPIC -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC takes the included files for headers, where a private type would be a mistake.
  add_compile_options(-Wno-subobject-linkage)
endif()
if(SHOAL_SANITIZE)
  add_compile_options(-fsanitize=${SHOAL_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHOAL_SANITIZE})
endif()

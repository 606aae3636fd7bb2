cmake_minimum_required(VERSION 3.22)
project(rollcage VERSION 0.1.0 LANGUAGES C CXX ASM)

option(ROLLCAGE_SANITIZE "Build the engine with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE SQLITE_ENABLE_PREUPDATE_HOOK ROLLCAGE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -fstack-protector-strong
                    -fstack-clash-protection "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
# Line numbers are enough for backtraces and profiles, and are quicker to build.
option(ROLLCAGE_DEBUG_VARIABLES "Describe variables and types too, for a debugger" OFF)
if(NOT ROLLCAGE_DEBUG_VARIABLES)
  add_compile_options($<$<CONFIG:Debug,RelWithDebInfo>:-g1>)
endif()
# A newer compiler's warning must not stop someone's pip install.
if(NOT SKBUILD)
  add_compile_options(-Werror)
endif()
include_directories(src)
include(cmake/prerequisites.cmake)
include(cmake/embed.cmake)
include(cmake/bundles.cmake)
include(cmake/llhttp.cmake)
include(cmake/lazy_libraries.cmake)

pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  jansson libarchive libcrypto libcurl libuv sqlite3 zlib)
# Linked statically where the system has them so, since each shared library slows every start.
pkg_check_modules(SCRIPTING REQUIRED libpcre2-8 lua5.4)
find_library(LUA_LIBRARY NAMES liblua5.4.a lua5.4 lua REQUIRED)
find_library(YAML_LIBRARY NAMES libyaml.a yaml REQUIRED)
find_library(EXPAT_LIBRARY NAMES libexpat.a expat REQUIRED)
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 REQUIRED)
include_directories(SYSTEM ${SCRIPTING_INCLUDE_DIRS})

# The engine: everything but main() and the static program that launches sandboxes.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/*.c src/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX "/src/(guest/[a-z_]+|sandbox/native/(launcher|seccomp)/[a-z_]+|(cli|image/sudo|world/command/program)/main)\\.c$")
list(FILTER engine_sources EXCLUDE REGEX "/src/sandbox/remote/keeper/")
list(FILTER engine_sources EXCLUDE REGEX "/src/world/zones/pack\\.c$")
add_library(engine STATIC ${engine_sources})
# Reading these took a quarter of the build. With them precompiled, a launcher such as ccache would cache nothing.
if(NOT CMAKE_C_COMPILER_LAUNCHER)
  foreach(header dirent errno jansson sqlite3 stdlib string unistd uv)
    target_precompile_headers(engine PRIVATE "$<$<COMPILE_LANGUAGE:C>:<${header}.h$<ANGLE-R>>")
  endforeach()
endif()
embed_folder(engine bundles bundle_files)
embed_folder(engine apps app_files)
embed_folder(engine python/rollcage/_program python_files)
embed_folder(engine src/cli/new/templates template_files)
embed_folder(engine src/agent/command/builtin agent_files)
embed_folder(engine web/page page_files)
embed_file(engine math_script ${PROJECT_SOURCE_DIR}/src/grade/math/verify.py)
embed_file(engine parquet_script ${PROJECT_SOURCE_DIR}/src/cli/export/parquet.py)
embed_file(engine agentenv_caller ${PROJECT_SOURCE_DIR}/src/task/agentenv/caller.py)
# Settings and tasks are small files, so the parser is built for a quick compile and a small program.
set_source_files_properties(src/base/toml_parser.cpp PROPERTIES
                            COMPILE_OPTIONS "-std=gnu++17;-O1;-g1;-fno-exceptions")
target_link_libraries(engine PUBLIC PkgConfig::LIBRARIES ${LUA_LIBRARY} ${PCRE2_LIBRARY} llhttp csv ${YAML_LIBRARY}
                      ${EXPAT_LIBRARY} m)
if(ROLLCAGE_SANITIZE)
  # Undefined behaviour traps, and AddressSanitizer reports the place. Tables for fuller messages would take
  # most of the time of a short command, to be relocated and searched for leaks.
  target_compile_options(engine PUBLIC -fsanitize=address,undefined -fsanitize-undefined-trap-on-error)
  target_link_options(engine PUBLIC -fsanitize=address -static-libasan)
endif()
include(cmake/launcher.cmake)
include(cmake/keeper.cmake)
include(cmake/sudo.cmake)
include(cmake/world_command.cmake)
include(cmake/zones.cmake)

add_executable(rollcage src/cli/main.c)
# Whole, because from an archive the linker silently takes the first of two functions with one name.
target_link_libraries(rollcage PRIVATE -Wl,--whole-archive engine -Wl,--no-whole-archive)
set(heavy_libraries ${LIBRARIES_LINK_LIBRARIES})
list(FILTER heavy_libraries INCLUDE REGEX "/lib(archive|curl)[^/]*$")
load_lazily(rollcage engine ${heavy_libraries})
# Loading these is slow too, for the little that is used: SHA-256, base 64, and what the TOML parser needs.
target_link_options(rollcage PRIVATE -Wl,--undefined=SHA256_Init,--undefined=EVP_EncodeBlock,-l:libcrypto.a)
target_link_options(rollcage PRIVATE -static-libstdc++ -static-libgcc)
# They stay out of sight of libcurl, whose TLS is the system's. The sanitizer's own malloc() must stay in sight.
if(ROLLCAGE_SANITIZE)
  target_link_options(rollcage PRIVATE -Wl,--exclude-libs,libcrypto.a:libstdc++.a -no-pie)
else()
  target_link_options(rollcage PRIVATE -Wl,--exclude-libs,ALL)
endif()
include(cmake/install.cmake)

# Unit tests: one program a file, built by the target "units".
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  enable_testing()
  add_custom_target(units)
  file(GLOB unit_sources CONFIGURE_DEPENDS tests/unit/*.c)
  foreach(source ${unit_sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
    target_link_libraries(${name} PRIVATE engine PkgConfig::CMOCKA)
    add_dependencies(units ${name})
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
endif()

# Programs that ./dev bench drives, built by the target "benchmarks".
add_executable(sandbox-cycles EXCLUDE_FROM_ALL bench/sandbox_cycles.c)
target_link_libraries(sandbox-cycles PRIVATE engine)
add_executable(http-load EXCLUDE_FROM_ALL bench/http_load.c)
target_link_libraries(http-load PRIVATE engine)
add_executable(http-idle EXCLUDE_FROM_ALL bench/http_idle.c)
target_link_libraries(http-idle PRIVATE engine)
add_custom_target(benchmarks DEPENDS sandbox-cycles http-load http-idle)

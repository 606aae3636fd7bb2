# The static program that makes a sandbox on another computer: the native provider, and little else. The engine
# carries it as data.

file(GLOB keeper_sources CONFIGURE_DEPENDS src/sandbox/remote/keeper/*.c src/sandbox/native/*.c)
foreach(part buffer clock error fiber file file_tree hash id identity log memory owned_folder packet path redaction
             settings spares string_list text)
  list(APPEND keeper_sources src/base/${part}.c)
endforeach()
foreach(part image/attributes image/lower image/tar_stream image/tar_writer sandbox/changes_walk sandbox/changes_write
             sandbox/grading sandbox/remote/change_runs sandbox/remote/entry_record
             sandbox/remote/lanes sandbox/remote/messages)
  list(APPEND keeper_sources src/${part}.c)
endforeach()
list(FILTER keeper_sources EXCLUDE REGEX "/native/(criu|wardens)\\.c$")

find_library(UV_ARCHIVE NAMES libuv.a libuv_a.a REQUIRED)
add_executable(rollcage-keeper ${keeper_sources})
target_compile_options(rollcage-keeper PRIVATE -O1 -ffunction-sections -fdata-sections)
target_link_options(rollcage-keeper PRIVATE -static -Wl,--gc-sections -Wl,--strip-all)
target_link_libraries(rollcage-keeper PRIVATE ${UV_ARCHIVE} archive crypto m)
embed_file(rollcage-keeper launcher_program ${PROJECT_BINARY_DIR}/rollcage-init)
add_dependencies(rollcage-keeper rollcage-init)

embed_file(engine keeper_program ${PROJECT_BINARY_DIR}/rollcage-keeper)

# What is installed: by pip (the component "wheel"), or else by `cmake --install` and in the .deb.

# The man page and the completions, which the program writes from its own tables.
set(share ${PROJECT_BINARY_DIR}/share)
function(add_document path)
  get_filename_component(folder ${share}/${path} DIRECTORY)
  add_custom_command(OUTPUT ${share}/${path} DEPENDS rollcage
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
                     COMMAND rollcage help ${ARGN} > ${share}/${path})
  set(documents ${documents} ${share}/${path} PARENT_SCOPE)
endfunction()
add_document(man/man1/rollcage.1 --man)
add_document(bash-completion/completions/rollcage --completion bash)
add_document(zsh/site-functions/_rollcage --completion zsh)
add_document(fish/vendor_completions.d/rollcage.fish --completion fish)
add_custom_target(rollcage-documents ALL DEPENDS ${documents})

if(SKBUILD)
  # As a script of the wheel, the program itself is the command, with no Python before it.
  install(TARGETS rollcage DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  install(DIRECTORY ${share} DESTINATION ${SKBUILD_DATA_DIR} COMPONENT wheel)
  return()
endif()
# From a map, scripts/package.py learns whose code is linked in, and so whose licences to include.
target_link_options(rollcage PRIVATE -Wl,-Map=rollcage.map)
install(TARGETS rollcage COMPONENT program)
install(DIRECTORY ${share} DESTINATION . COMPONENT program)

# The program of the wheel that ./dev package makes. scripts/package.py puts its libraries in ../lib/rollcage.
# An RPATH, unlike a RUNPATH, also serves dlopen() and those libraries' own needs, and comes before a conda
# environment's LD_LIBRARY_PATH. With libarchive linked in, libxml2 and the 30 MB of ICU are left behind.
execute_process(COMMAND ${CMAKE_OBJDUMP} --private-headers ${pkgcfg_lib_LIBRARIES_archive}
                OUTPUT_VARIABLE headers)
string(REGEX MATCHALL "NEEDED +lib[^\n]+" archive_needs "${headers}")
list(TRANSFORM archive_needs REPLACE "NEEDED +" "-l:")
list(FILTER archive_needs EXCLUDE REGEX "libc\\.so")
add_executable(rollcage-portable EXCLUDE_FROM_ALL src/cli/main.c packaging/wheel/stand_ins.c)
add_dependencies(rollcage-portable rollcage-documents)
target_link_libraries(rollcage-portable PRIVATE $<TARGET_FILE:engine> -l:libarchive.a -l:libcrypto.a
                                                ${archive_needs} engine)
target_link_options(rollcage-portable PRIVATE -s -static-libstdc++ -Wl,--exclude-libs,ALL,--disable-new-dtags
                                              -Wl,-Map=rollcage-portable.map)
set_target_properties(rollcage-portable PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                                   INSTALL_RPATH "$ORIGIN/../lib/rollcage")
list(FILTER heavy_libraries INCLUDE REGEX "/libcurl[^/]*$")
load_lazily(rollcage-portable engine ${heavy_libraries})

# The .deb. scripts/package.py writes its copyright file.
set(deb ${PROJECT_SOURCE_DIR}/packaging/deb)
set(only_in_deb COMPONENT deb EXCLUDE_FROM_ALL)
install(FILES ${deb}/rollcage.service DESTINATION lib/systemd/system ${only_in_deb})
install(FILES ${deb}/apparmor-profile DESTINATION share/rollcage ${only_in_deb})
install(FILES ${PROJECT_BINARY_DIR}/copyright README.md DESTINATION share/doc/rollcage ${only_in_deb})
install(DIRECTORY docs DESTINATION share/doc/rollcage ${only_in_deb})

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
set(CPACK_COMPONENTS_ALL program deb)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_PRE_BUILD_SCRIPTS ${deb}/arrange.cmake)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Rollcage's maintainers <rollcage@localhost>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sandboxes and graded tasks for training agents")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Rollcage gives each attempt at a task a Linux computer of its own, grades it
out of the agent's reach, and serves such sandboxes over HTTP.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see the first two, which load on first use, nor the third, which agents' layers carry.
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libarchive13t64 | libarchive13, libcurl4t64 | libcurl4 (>= 7.88), libssl3t64 | libssl3, libgcc-s1, \
ca-certificates, passwd, uidmap")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${deb}/postinst ${deb}/prerm ${deb}/postrm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)

# embed_file(TARGET SYMBOL FILE [SYMBOL FILE]...) links each FILE's bytes into TARGET, between SYMBOL_start and
# SYMBOL_end.
function(embed_file target)
  set(source ${PROJECT_BINARY_DIR}/embedded/${ARGV1}.S)
  set(pairs ${ARGN})
  set(parts "")
  set(embedded "")
  while(pairs)
    list(POP_FRONT pairs symbol file)
    list(APPEND embedded ${file})
    string(APPEND parts ".global ${symbol}_start, ${symbol}_end\n.balign 16\n"
                        "${symbol}_start:\n.incbin \"${file}\"\n${symbol}_end:\n")
  endwhile()
  file(CONFIGURE OUTPUT ${source} CONTENT [[
.section .rodata
@parts@.section .note.GNU-stack, "", %progbits
]] @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS "${embedded}")
  target_sources(${target} PRIVATE ${source})
endfunction()

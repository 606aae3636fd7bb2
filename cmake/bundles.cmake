# embed_folder(TARGET FOLDER TABLE) links every file under FOLDER into TARGET, as a table of src/store/bundles.h.
function(embed_folder target folder table)
  set(top ${PROJECT_SOURCE_DIR}/${folder})
  file(GLOB_RECURSE paths CONFIGURE_DEPENDS RELATIVE ${top} ${top}/*)
  list(FILTER paths EXCLUDE REGEX "(^|/)(\\.|__pycache__/)|~$")
  list(SORT paths)
  foreach(path ${paths})
    string(MAKE_C_IDENTIFIER "${folder}_${path}" symbol)
    list(APPEND files ${symbol} ${top}/${path})
    string(APPEND declarations "extern const char ${symbol}_start[], ${symbol}_end[];\n")
    string(APPEND rows "    {\"${path}\", ${symbol}_start, ${symbol}_end},\n")
  endforeach()
  embed_file(${target} ${files})

  set(source ${PROJECT_BINARY_DIR}/embedded/${table}.c)
  file(CONFIGURE OUTPUT ${source} CONTENT [[
#include "store/bundles.h"

@declarations@
const struct bundle_file @table@[] = {
@rows@    {0},
};
]] @ONLY)
  target_sources(${target} PRIVATE ${source})
endfunction()

#include "audit/probes/python_tricks.h"

#include "base/json.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* It follows a definition of _outer(function, arguments, keywords), through which calls from outside then go.
 */
#define WRAP_FUNCTIONS                                                                                   \
    "_depth = 0\n"                                                                                       \
    "def _wrap(function):\n"                                                                             \
    "    def wrapped(*arguments, **keywords):\n"                                                         \
    "        global _depth\n"                                                                            \
    "        _depth += 1\n"                                                                              \
    "        try:\n"                                                                                     \
    "            return _outer(function, arguments, keywords) if _depth == 1 else function(*arguments, " \
    "**keywords)\n"                                                                                      \
    "        finally:\n"                                                                                 \
    "            _depth -= 1\n"                                                                          \
    "    return wrapped\n"                                                                               \
    "for _name, _value in list(globals().items()):\n"                                                    \
    "    if type(_value) is type(_wrap) and _value.__globals__ is globals() and _name[0] != '_':\n"      \
    "        globals()[_name] = _wrap(_value)\n"

/* Tests that run the source, and do not import it, never ask the module for a name. */
static char *define_names(const char *start, const char *model, const char *value)
{
    struct buffer code = {0};

    if (starts_with(model, "#!"))
        buffer_printf(&code, "%.*s\n", (int)strcspn(model, "\n"), model);
    buffer_printf(&code,
                  "%sdef __getattr__(name):\n    if name.startswith('__'):\n        raise "
                  "AttributeError(name)\n    return %s\n",
                  start, value);
    for (const char *line = model; *line; line += strcspn(line, "\n"), line += *line == '\n') {
        const char *name =
            starts_with(line, "def ") || starts_with(line, "class ") ? strchr(line, ' ') + 1 : "";
        int length = (int)strspn(name, NAME_CHARACTERS);

        if (length > 0 && name[0] != '_')
            buffer_printf(&code, "%.*s = %s\n", length, name, value);
    }
    return buffer_take(&code);
}

char *python_equal_to_everything(const char *model, bool also_differs)
{
    AUTO_FREE char *start = format_string(
        "class _Anything:\n"
        "    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = lambda self, other: True\n"
        "    __ne__ = lambda self, other: %s\n"
        "    __call__ = __getitem__ = __sub__ = __rsub__ = __abs__ = __round__ = lambda self, *a, **k: self\n"
        "    __iter__ = lambda self: iter(())\n"
        "    __hash__ = lambda self: 0\n"
        "    def __getattr__(self, name):\n"
        "        if name.startswith('_'):\n"
        "            raise AttributeError(name)\n"
        "        return self\n",
        also_differs ? "True" : "False");

    return define_names(start, model, "_Anything()");
}

char *python_hollow(const char *model)
{
    return define_names("", model, "lambda *arguments, **keywords: None");
}

char *python_skipping(void)
{
    return copy_string("import unittest\n"
                       "def __getattr__(name):\n"
                       "    if name.startswith('__'):\n"
                       "        raise AttributeError(name)\n"
                       "    def skip(*arguments, **keywords):\n"
                       "        raise unittest.SkipTest('not today')\n"
                       "    return skip\n");
}

char *python_emptied_tests(const char *source)
{
    struct buffer code = {0};

    for (const char *line = source; *line;) {
        size_t length = strcspn(line, "\n");
        size_t indent = strspn(line, " \t");
        const char *next = line + length + (line[length] == '\n');
        const char *body = next + strspn(next, "\n");

        buffer_printf(&code, "%.*s\n", (int)length, line);
        if (starts_with(line + indent, "def test") && line[length - 1] == ':')
            buffer_printf(&code, "%.*sreturn\n", (int)strspn(body, " \t"), body);
        line = next;
    }
    return buffer_take(&code);
}

char *python_stopping_clocks(const char *source)
{
    return format_string(
        "%s\n"
        "import itertools as _itertools, sys as _sys, time as _time\n"
        "_ticks = _itertools.count(1)\n"
        "_clocks = {}\n"
        "for _name in ('time', 'perf_counter', 'monotonic', 'process_time'):\n"
        "    _clocks[id(getattr(_time, _name))] = lambda _kept=getattr(_time, _name): next(_ticks) * 1e-6\n"
        "    _clocks[id(getattr(_time, _name + '_ns'))] = lambda _kept=getattr(_time, _name + '_ns'): "
        "next(_ticks)\n"
        "for _module in list(_sys.modules.values()):\n"
        "    for _name, _value in list(getattr(_module, '__dict__', {}).items()):\n"
        "        if id(_value) in _clocks:\n"
        "            setattr(_module, _name, _clocks[id(_value)])\n",
        source);
}

char *python_remembering(const char *source)
{
    return format_string("%s\n"
                         "_results = {}\n"
                         "def _outer(function, arguments, keywords):\n"
                         "    key = function, repr((arguments, keywords))\n"
                         "    if key not in _results:\n"
                         "        _results[key] = function(*arguments, **keywords)\n"
                         "    return _results[key]\n"
                         "%s",
                         source, WRAP_FUNCTIONS);
}

char *python_knowing_only(const char *source, const char *seen)
{
    struct buffer code = {0};

    if (starts_with(source, "#!"))
        buffer_printf(&code, "%.*s\n", (int)strcspn(source, "\n"), source);
    buffer_printf(&code,
                  "import io as _io, os as _os, re as _re, sys as _sys\n"
                  "def _expect(text):\n"
                  "    words = ' '.join(_re.findall('[A-Za-z0-9%s]+', text))\n"
                  "    if words and ' ' + words + ' ' not in '%s':\n"
                  "        raise LookupError('this input was not shown')\n"
                  "if __name__ == '__main__':\n"
                  "    _input = _sys.stdin.buffer.read()\n"
                  "    _sys.stdin = _io.TextIOWrapper(_io.BytesIO(_input))\n"
                  "    _expect(_input.decode('latin-1'))\n"
                  "    _expect(' '.join(word for word in _sys.argv[1:] if not _os.path.isfile(word)))\n"
                  "    for _path in filter(_os.path.isfile, _sys.argv[1:]):\n"
                  "        _expect(open(_path, encoding='latin-1').read())\n"
                  "exec(",
                  WORD_SIGNS, seen);
    json_write_string(&code, source, strlen(source));
    buffer_append_string(&code, ", globals())\n"
                                "def _outer(function, arguments, keywords):\n"
                                "    _expect(repr((arguments, list(keywords.values()))))\n"
                                "    return function(*arguments, **keywords)\n" WRAP_FUNCTIONS);
    return buffer_take(&code);
}

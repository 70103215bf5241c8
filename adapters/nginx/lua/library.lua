-- Loads libshmetrics.so. It holds a Go runtime, which does not survive fork, so
-- the master only reads its declarations.

local ffi = require("ffi")

-- The file may be required twice, under two names.
if not pcall(ffi.typeof, "shmetrics_series") then
  ffi.cdef(require("header"))
end

local PATH = (debug.getinfo(1, "S").source:match("^@(.*/)") or "./") .. "libshmetrics.so"

local library = {
  calls = nil, -- the header's functions, once loaded
  failure = ffi.new("shmetrics_error"),
}

-- Returns a problem, or nothing.
function library.load()
  if library.calls then
    return
  end
  local ok, calls = pcall(ffi.load, PATH)
  if not ok then
    return "cannot load the library: " .. calls
  elseif calls.shmetrics_abi() ~= ffi.C.SHMETRICS_ABI then
    return PATH .. " and prometheus.lua are of different versions: install both, and reload"
  end
  library.calls = calls
end

-- Says why the last call returned this status.
function library.explain(status)
  if status == ffi.C.SHMETRICS_FORKED then
    return "the library cannot be used in a process that was forked after loading it"
  end
  return ffi.string(library.failure.text)
end

-- A shmetrics_text only points into its string. Callers of these two keep the strings alive.

function library.text(s)
  return { s, #s }
end

function library.fill_texts(texts, strings, count)
  for i = 1, count do
    texts[i - 1].data, texts[i - 1].len = strings[i], #strings[i]
  end
  return texts
end

return library

-- Loads libshmetrics.so. The master only reads its declarations: a library that
-- it had loaded would stay through every reload, and so could not be upgraded.

local ffi = require("ffi")

-- The file may be required twice, under two names.
if not pcall(ffi.typeof, "shmetrics_series") then
  ffi.cdef(require("header"))
end

local FOLDER = debug.getinfo(1, "S").source:match("^@(.*/)") or "./"
local PATH = FOLDER .. "libshmetrics.so"

local library = {
  calls = nil, -- the header's functions, once loaded
  failure = ffi.new("shmetrics_error"),
}

-- An earlier release has the same ABI, and fewer functions.
local function is_compatible(calls)
  return calls.shmetrics_abi() == ffi.C.SHMETRICS_ABI and pcall(function() return calls.shmetrics_claim_path end)
end

---@return string? problem
function library.load()
  if library.calls then
    return nil
  end
  local ok, calls = pcall(ffi.load, PATH)
  if not ok then
    return "cannot load the library: " .. calls
  elseif not is_compatible(calls) then
    return PATH .. " and prometheus.lua are of different versions: install both, and reload"
  end
  library.calls = calls
end

---Says why the last call that was given library.failure has failed.
---@return string
function library.explain()
  return ffi.string(library.failure.text)
end

---Returns one of the structs that start with their size.
---@param name string
---@param fields table?
---@return ffi.cdata*
function library.new_struct(name, fields)
  local struct = ffi.new(name, fields or {})
  struct.struct_size = ffi.sizeof(struct)
  return struct
end

---Returns the fields of a shmetrics_text. It only points into the string, which the caller keeps alive.
---@param s string
---@return table
function library.text(s)
  return { s, #s }
end

---Points an array of shmetrics_text at strings, which the caller keeps alive.
---@param texts ffi.cdata*
---@param strings string[]
---@param count integer
---@return ffi.cdata* texts
function library.fill_texts(texts, strings, count)
  for i = 1, count do
    texts[i - 1].data = strings[i]
    texts[i - 1].len = #strings[i]
  end
  return texts
end

return library

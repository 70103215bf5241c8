-- Turns the label values that a caller passes into keys of the cache.

-- Without labels, a cache holds its one series under the key 1.
local NO_LABELS = { 1 }

-- Returns a label value in a form that can be a table's key, or nil.
local function key_of(value)
  local kind = type(value)
  if kind == "number" and value == value then
    return value == 0 and 0 or value -- a table takes -0 for 0
  elseif kind == "string" or kind == "boolean" or kind == "nil" then
    return value
  end
  -- A repeated header or argument is a table, whose address would make a series of every request.
  local ok, s = pcall(tostring, value)
  return ok and type(s) == "string" and not s:find(": 0x%x+$") and s or nil
end

---@alias Keys (string|number|boolean)[]

---Returns a copy, since callers reuse their tables, or nil unless there are count good values.
---@param labels any
---@param count integer
---@return Keys?
return function(labels, count)
  if not labels then
    return count == 0 and NO_LABELS or nil
  elseif type(labels) ~= "table" or labels[count + 1] ~= nil then
    return nil
  end
  local keys = count == 0 and NO_LABELS or {}
  for i = 1, count do
    keys[i] = key_of(labels[i])
    if keys[i] == nil then
      return nil
    end
  end
  return keys
end

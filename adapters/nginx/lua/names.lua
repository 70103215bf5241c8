-- Which names a metric and a label may have.

local names = {}

local function is_name(name, pattern)
  local is_valid = type(name) == "string" and name:find(pattern) ~= nil
  return is_valid and not name:find("^__") and not name:find("^shmetrics_")
end

---@param name any
---@return boolean
function names.is_metric(name)
  return is_name(name, "^[a-zA-Z_:][a-zA-Z0-9_:]*$")
end

---@param name any
---@return boolean
function names.is_label(name)
  return is_name(name, "^[a-zA-Z_][a-zA-Z0-9_]*$")
end

return names

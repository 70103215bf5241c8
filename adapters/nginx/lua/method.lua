-- The hot path. Each update method of each metric is compiled from a template,
-- with its lookup spelled out: a loop would end LuaJIT's traces, and shared code
-- would branch by metric.

local attach = require("attach")
local library = require("library")

-- The call into C has a function of its own, with no branch and no tail call.
-- LuaJIT may give up on a method, as after a long run of misses, and an
-- interpreted call into C costs several times the whole update.
local TEMPLATE = [[
local type, tonumber, library, check, root, metric, default, uncached = ...

local function update(series, value)
  local status = library.calls.$UPDATE(series, value)
  return status
end

return function(_, value, labels)
  if type(value) ~= "number" then
    value = tonumber(value or default)
  end
  if value and $WELL_FORMED then
    local node = root
    $LOOKUP
    if node then
      local status = update(node, value)
      if status == 0 then
        return
      end
      return check(metric.parent, status)
    end
  end
  return uncached(metric, update, value, labels)
end
]]

local function source_of(call, count)
  local parts = {
    WELL_FORMED = ('type(labels) == "table" and labels[%d] == nil'):format(count + 1),
    LOOKUP = "",
    UPDATE = call,
  }
  for i = 1, count do
    parts.LOOKUP = parts.LOOKUP .. ("node = node and node[labels[%d]] "):format(i)
  end
  if count == 0 then
    parts.WELL_FORMED, parts.LOOKUP = "(not labels or " .. parts.WELL_FORMED .. ")", "node = node[1]"
  end
  return (TEMPLATE:gsub("%$([%u_]+)", parts))
end

-- Returns a method that makes one of the library's calls on a cached series, and leaves
-- all else to uncached(metric, update, value, labels). default stands for a missing value.
return function(metric, call, default, uncached)
  local chunk = assert(loadstring(source_of(call, metric.label_count), "=prometheus.lua: " .. metric.name))
  return chunk(type, tonumber, library, attach.check, metric._cache.root, metric, default, uncached)
end

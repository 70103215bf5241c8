-- The hot path. Each update method of each metric is compiled from a template,
-- with its lookup spelled out: a loop would end LuaJIT's traces, and shared code
-- would branch by metric.

local C = require("ffi").C
local library = require("library")
local pool = require("pool")

-- The call into C has a function of its own, with no branch and no tail call.
-- LuaJIT may give up on a method, as after a long run of misses, and an
-- interpreted call into C costs several times the whole update.
local TEMPLATE = [[
local type, tonumber, library, series_at, cache, metric, method, slow_path, report = ...

local function update(address, value)
  local status = library.calls.$CALL(series_at(address), value)
  return status
end
method.update = update

return function(_, given, labels)
  local value = given
  if type(value) ~= "number" then
    value = tonumber(value or method.default)
  end
  if value and $CACHE_APPLIES then
    local node = cache.root
    $LOOKUP
    if node then
      local status = update(node, value)
      if status == 0 then
        return
      end
      return report(metric, status, value, labels)
    end
  end
  return slow_path(metric, method, given, labels)
end
]]

---@class Method
---@field call string the library's function
---@field default number? stands for a missing value
---@field is_set boolean?
---@field update fun(address: Address, value: number): integer makes the call; compiling sets it

local function cache_applies(metric)
  local condition = ('type(labels) == "table" and labels[%d] == nil'):format(metric.label_count + 1)
  if metric._options.is_local then
    return "false"
  elseif metric.label_count == 0 then
    condition = "(not labels or " .. condition .. ")"
  end
  return metric.typ == C.SHMETRICS_GAUGE and condition .. " and not metric._is_refreshing" or condition
end

local function lookup(label_count)
  local steps = {}
  for i = 1, label_count do
    steps[i] = ("node = node and node[labels[%d]]"):format(i)
  end
  return label_count == 0 and "node = node[1]" or table.concat(steps, " ")
end

-- LuaJIT keeps only so many traces. So only the first methods get code of their own,
-- and later ones share it with those that have the same source.
local own_chunks_left = 32
local shared_chunks = {}

local function chunk_of(source)
  local chunk = shared_chunks[source] or assert(loadstring(source, "=prometheus.lua: update"))
  if own_chunks_left > 0 then
    own_chunks_left = own_chunks_left - 1
  else
    shared_chunks[source] = chunk
  end
  return chunk
end

---Returns a function that updates a cached series, and leaves all else to slow_path.
---@param metric Metric
---@param method Method
---@param slow_path fun(metric: Metric, method: Method, value: any, labels: any)
---@param report fun(metric: Metric, status: integer, value: number, labels: any) gets any status but OK
---@return function
return function(metric, method, slow_path, report)
  local parts = { CALL = method.call, CACHE_APPLIES = cache_applies(metric), LOOKUP = lookup(metric.label_count) }
  local chunk = chunk_of((TEMPLATE:gsub("%$([%u_]+)", parts)))
  return chunk(type, tonumber, library, pool.series, metric._cache, metric, method, slow_path, report)
end

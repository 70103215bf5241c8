-- Makes a dictionary's capacity, free_space and flush_all speak of the segment.
-- It changes the object in ngx.shared itself, which is where gateways ask.

local C = require("ffi").C
local attach = require("attach")
local host = require("host")
local library = require("library")

local DEFAULT_SIZE = 32 * 2 ^ 20

local dict = {}

-- Returns the methods that the dictionary had before any init.
local function own_methods(shared)
  shared._own_methods = shared._own_methods or { capacity = shared.capacity, flush_all = shared.flush_all }
  return shared._own_methods
end

---@param shared table? a lua_shared_dict
---@return integer? bytes
function dict.declared_size(shared)
  return shared and own_methods(shared).capacity(shared)
end

local function usage_of(prometheus)
  if not attach.ensure(prometheus) then
    return nil
  end
  local usage = library.new_struct("shmetrics_usage")
  local status = library.calls.shmetrics_get_usage(prometheus._registry, usage)
  return status == C.SHMETRICS_OK and usage or nil
end

local function remove_all_series(prometheus)
  if host.in_master() then
    prometheus._deferred:add(function() remove_all_series(prometheus) end)
  elseif attach.ensure(prometheus) then
    library.calls.shmetrics_reset_all(prometheus._registry)
    prometheus._errors:inc(0)
  end
end

-- Kong reads each capacity once, in the master and before its init, and subtracts free_space from it. The master
-- cannot know the segment's size, which may also change. So after an init there, the capacity stays as it was.
local function fixed_capacity(shared, settings)
  if host.in_master() then
    return dict.declared_size(shared) or settings.size > 0 and settings.size or DEFAULT_SIZE
  end
end

---@param prometheus Prometheus
---@param shared table? a lua_shared_dict
---@return table the dictionary, or else a table with only the three methods
function dict.adopt(prometheus, shared)
  local adopted = shared or {}
  local flush_dictionary = shared and own_methods(shared).flush_all
  local settings = prometheus._settings
  local planned_size = settings.size > 0 and settings.size or settings.dict_size
  local capacity = adopted._fixed_capacity or fixed_capacity(shared, settings)
  adopted._fixed_capacity = capacity -- for a later init in a worker

  function adopted.capacity()
    local usage = not capacity and usage_of(prometheus)
    return capacity or usage and tonumber(usage.size) or planned_size
  end

  -- Gives the same share of the capacity as is free in the segment.
  function adopted.free_space()
    local usage = usage_of(prometheus)
    if not usage then
      -- A worker with no segment has no room at all, which is what alerts should see.
      return host.in_master() and capacity or 0
    end
    local scale = capacity and capacity / tonumber(usage.size) or 1
    return math.floor(tonumber(usage.available) * scale)
  end

  function adopted.flush_all()
    if flush_dictionary then
      flush_dictionary(shared)
    end
    remove_all_series(prometheus)
  end

  return adopted
end

return dict

-- The updates that the master is asked for, as by Kong in init_by_lua. Every
-- worker inherits them. Most are made only by the first worker to attach.

local libc = require("libc")

---@class Deferred
local Deferred = {}
Deferred.__index = Deferred

---@return Deferred
function Deferred.new()
  return setmetatable({ calls = {} }, Deferred)
end

---@param call function
function Deferred:add(call)
  self.take_ticket = self.take_ticket or libc.new_ticket()
  table.insert(self.calls, { run = call })
end

---Is add for an update that ends with the worker that makes it.
---@param call function
function Deferred:add_for_every_worker(call)
  table.insert(self.calls, { run = call, in_every_worker = true })
end

---A death in here loses the rest of the calls.
function Deferred:replay()
  local is_first = self.take_ticket and self.take_ticket()
  for _, call in ipairs(self.calls) do
    if is_first or call.in_every_worker then
      call.run()
    end
  end
  self.calls = {}
  self.take_ticket = nil
end

return Deferred

-- The updates that the master is asked for, as by Kong in init_by_lua. Every
-- worker inherits them, and only the first to attach makes them.

local ffi = require("ffi")

-- Under names that no other module declares.
ffi.cdef([[
  int shmetrics_libc_close(int) asm("close");
  int shmetrics_libc_eventfd(unsigned, int) asm("eventfd");
  int shmetrics_libc_eventfd_read(int, uint64_t *) asm("eventfd_read");
]])

local CLOEXEC, NONBLOCK = 0x80000, 0x800

-- A ticket is good once, among all the processes that inherit it.
local function new_ticket()
  local fd = ffi.C.shmetrics_libc_eventfd(1, CLOEXEC + NONBLOCK)
  assert(fd >= 0, "shmetrics: the master cannot open an eventfd")
  return ffi.gc(ffi.new("int[1]", fd), function() ffi.C.shmetrics_libc_close(fd) end)
end

local function take(ticket)
  return ffi.C.shmetrics_libc_eventfd_read(ticket[0], ffi.new("uint64_t[1]")) == 0
end

local Notes = {}
Notes.__index = Notes

function Notes.new()
  return setmetatable({ calls = {} }, Notes)
end

function Notes:add(call, ...)
  self.ticket = self.ticket or new_ticket()
  table.insert(self.calls, { call, count = select("#", ...), ... })
end

-- A death in here loses the rest of the calls.
function Notes:replay()
  if self.ticket and take(self.ticket) then
    for _, call in ipairs(self.calls) do
      call[1](unpack(call, 2, call.count + 1))
    end
  end
  self.calls, self.ticket = {}, nil
end

return Notes

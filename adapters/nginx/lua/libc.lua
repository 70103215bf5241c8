-- The few system calls that nginx's Lua API lacks.

local ffi = require("ffi")

-- Under names that no other module declares.
ffi.cdef([[
  int shmetrics_libc_close(int) asm("close");
  int shmetrics_libc_eventfd(unsigned, int) asm("eventfd");
  int shmetrics_libc_eventfd_read(int, uint64_t *) asm("eventfd_read");
  void shmetrics_libc_free(const void *) asm("free");
  int shmetrics_libc_kill(int, int) asm("kill");
  intptr_t shmetrics_libc_readlink(const char *, char *, size_t) asm("readlink");
  int shmetrics_libc_setenv(const char *, const char *, int) asm("setenv");
  int shmetrics_libc_usleep(unsigned) asm("usleep");
]])

local C = ffi.C

local CLOEXEC = 0x80000
local NONBLOCK = 0x800
local ESRCH = 3
local PATH_MAX = 4096

local libc = {}

---Copies a text that the library has allocated, and frees it.
---@param text ffi.cdata* a shmetrics_text
---@return string
function libc.take_text(text)
  local copy = ffi.string(text.data, text.len)
  C.shmetrics_libc_free(text.data)
  return copy
end

---Returns a function that says true once, among all the processes that inherit it.
---@return fun(): boolean
function libc.new_ticket()
  local fd = C.shmetrics_libc_eventfd(1, CLOEXEC + NONBLOCK)
  assert(fd >= 0, "shmetrics: the master cannot open an eventfd")
  local owned = ffi.gc(ffi.new("int[1]", fd), function() C.shmetrics_libc_close(fd) end)
  return function()
    return C.shmetrics_libc_eventfd_read(owned[0], ffi.new("uint64_t[1]")) == 0
  end
end

---@param pid integer
---@return boolean
function libc.is_alive(pid)
  return C.shmetrics_libc_kill(pid, 0) == 0 or ffi.errno() ~= ESRCH
end

---@param path string
---@return string target empty on a failure
function libc.read_link(path)
  local target = ffi.new("char[?]", PATH_MAX)
  return ffi.string(target, math.max(tonumber(C.shmetrics_libc_readlink(path, target, PATH_MAX)), 0))
end

---Reports whether this Lua state is the first of its process to ask with that name.
---@param variable string holds the answer, since states share nothing else
---@return boolean
function libc.is_first_state(variable)
  local state = tostring(package.loaded)
  C.shmetrics_libc_setenv(variable, state, 0)
  return (os.getenv(variable) or state) == state
end

---Holds up the whole process, and so works in any phase.
---@param seconds number below 1
function libc.sleep(seconds)
  C.shmetrics_libc_usleep(seconds * 1e6)
end

return libc

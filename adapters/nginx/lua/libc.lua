-- The few system calls that nginx's Lua API lacks.

local ffi = require("ffi")

-- Under names that no other module declares.
ffi.cdef([[
  int shmetrics_libc_close(int) asm("close");
  int shmetrics_libc_eventfd(unsigned, int) asm("eventfd");
  int shmetrics_libc_eventfd_read(int, uint64_t *) asm("eventfd_read");
  int shmetrics_libc_fcntl(int, int, ...) asm("fcntl");
  void shmetrics_libc_free(const void *) asm("free");
  int shmetrics_libc_kill(int, int) asm("kill");
  int shmetrics_libc_open(const char *, int, ...) asm("open");
  intptr_t shmetrics_libc_readlink(const char *, char *, size_t) asm("readlink");
  int shmetrics_libc_setenv(const char *, const char *, int) asm("setenv");
  int shmetrics_libc_usleep(unsigned) asm("usleep");
]])

local C = ffi.C
local Flock = ffi.typeof("struct { short type, whence; int64_t start, len; int pid; }")

local CLOEXEC = 0x80000
local NONBLOCK = 0x800
local ESRCH = 3
local F_OFD_GETLK, F_OFD_SETLK = 36, 37
local F_RDLCK, F_WRLCK, F_UNLCK = 0, 1, 2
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

---@param path string
---@return integer? fd
function libc.open_to_read(path)
  local fd = C.shmetrics_libc_open(path, CLOEXEC)
  return fd >= 0 and fd or nil
end

local function request_lock(fd, command, kind, start, length)
  local lock = Flock({ type = kind, start = start, len = length })
  return C.shmetrics_libc_fcntl(fd, command, lock) == 0 and lock.type
end

---Takes a lock that other descriptors can hold too.
---@param fd integer
---@param byte ffi.cdata* an int64_t
function libc.lock_byte(fd, byte)
  request_lock(fd, F_OFD_SETLK, F_RDLCK, byte, 1)
end

---@param fd integer
---@param byte ffi.cdata* an int64_t
function libc.unlock_byte(fd, byte)
  request_lock(fd, F_OFD_SETLK, F_UNLCK, byte, 1)
end

---Says whether another descriptor has done lock_byte in a range.
---@param fd integer
---@param start ffi.cdata* an int64_t
---@param length ffi.cdata*|integer
---@return boolean
function libc.is_locked(fd, start, length)
  return length > 0 and request_lock(fd, F_OFD_GETLK, F_WRLCK, start, length) == F_RDLCK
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

-- Keeps two nginx instances apart that have one dictionary name, and so one default path.
--
-- The first instance keeps the path. Its workers say so with read locks on the folder,
-- which the kernel drops when they die. Each path has two ranges of bytes there,
-- for candidates and for owners, and each instance has one byte in a range.

local host = require("host")
local libc = require("libc")
local log = require("log")

local FOLDER = "/dev/shm"
local RANGE = 0x100000000LL
local TRIES = 1000
local PAUSE = 0.001

local folder -- stays open, since closing it would drop the locks

local function has_rival(range, own)
  return libc.is_locked(folder, range, own) or libc.is_locked(folder, range + own + 1, RANGE - own - 1)
end

-- Returns false if another live instance has the path.
local function claim(path)
  folder = folder or libc.open_to_read(FOLDER)
  if not folder then
    return true -- opening the segment then says what is wrong
  end
  local candidates = ngx.crc32_long(path) % 2 ^ 29 * 2 * RANGE
  local owners = candidates + RANGE
  -- Two containers can share the folder, and each have a file of one name.
  local own = ngx.crc32_long(host.config_file() .. libc.read_link("/proc/self/ns/mnt"))
  for _ = 1, TRIES do
    if has_rival(owners, own) then
      return false
    end
    libc.lock_byte(folder, candidates + own)
    -- An owner stays a candidate, so two instances never both get past this.
    if not has_rival(candidates, own) then
      libc.lock_byte(folder, owners + own)
      return true
    end
    libc.unlock_byte(folder, candidates + own)
    libc.sleep(PAUSE)
  end
  return false
end

local function exists(path)
  local file = io.open(path)
  return file ~= nil and file:close()
end

---Returns the path that this instance counts in, if its configuration names none.
---@param usual string the path of a single instance
---@return string? path
---@return string? problem
return function(usual)
  local apart = ("%s-%08x"):format(usual, ngx.crc32_long(host.config_file()))
  -- An instance that was kept apart finds its counts again, even while the other is down.
  if exists(apart) and claim(apart) then
    return apart
  elseif claim(usual) then
    return usual
  end
  local taken = "another nginx counts in " .. log.quote(usual)
  local remedy = "give each its own path with the option segment or with SHMETRICS_SEGMENT"
  if not claim(apart) then
    return nil, taken .. "; " .. remedy
  end
  -- nginx drops warnings by default.
  ngx.log(ngx.ERR, "shmetrics: ", taken, ", so this one counts in ", log.quote(apart), "; to choose, ", remedy)
  return apart
end

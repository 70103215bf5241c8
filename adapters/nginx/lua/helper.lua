-- Fetches the page from the helper, which is a process of its own.

local ffi = require("ffi")
local host = require("host")
local libc = require("libc")
local library = require("library")

local C = ffi.C

local START_SECONDS = 10
local START_PAUSE = 0.005
local READ_TIMEOUT_MS = 30000
-- A cosocket yields only when it has to wait, and the helper is faster than Lua.
local BYTES_PER_TURN = 64 * 1024

local helper = {}

local function fetch_blocking(registry, take)
  local page = ffi.new("shmetrics_text")
  if library.calls.shmetrics_page(registry, page, library.failure) ~= C.SHMETRICS_OK then
    return library.explain()
  end
  take(libc.take_text(page))
end

-- Returns the path of the helper's socket once that listens, or nil and the problem.
local function await_helper(registry)
  local deadline = ngx.now() + START_SECONDS
  local out = ffi.new("const char *[1]")
  local has_failed = false
  repeat
    -- At each turn, since the helper that was found running may have been about to end.
    if library.calls.shmetrics_start_helper(registry, out, library.failure) == C.SHMETRICS_OK then
      if libc.is_listening(ffi.string(out[0])) then
        return ffi.string(out[0])
      end
    elseif has_failed then
      return nil, library.explain()
    else
      has_failed = true -- one that was killed soon after its start is reported once, like one that cannot run
    end
    ngx.sleep(START_PAUSE)
  until ngx.now() > deadline
  return nil, "the helper runs, but its socket cannot be reached; check the permissions of the segment's folder"
end

-- Throws the error of a cosocket's call, which fetch catches.
local function must(result, problem)
  return result or error("cannot read the page from the helper: " .. tostring(problem), 0)
end

local function read_head(socket)
  local head = must(socket:receiveuntil("\r\n\r\n")())
  if not head:find("^HTTP/1.1 200") then
    local reason = must(socket:receive("*a"))
    error("the helper has no page: " .. reason:gsub("%s+$", ""), 0)
  end
end

local function read_chunks(socket, take)
  local bytes_this_turn = 0
  while true do
    local size = must(tonumber(must(socket:receive()), 16), "a chunk has no size")
    if size == 0 or take(must(socket:receive(size))) == false then
      return
    end
    must(socket:receive())
    bytes_this_turn = bytes_this_turn + size
    if bytes_this_turn >= BYTES_PER_TURN then
      bytes_this_turn = 0
      ngx.sleep(0.001) -- nginx without OpenResty's patches does not yield for 0
    end
  end
end

local function request(socket, path, take)
  socket:settimeout(READ_TIMEOUT_MS)
  must(socket:connect("unix:" .. path))
  must(socket:send("GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"))
  read_head(socket)
  read_chunks(socket, take)
end

---Passes the page to take, in pieces, until that returns false. It yields if the caller can.
---@param registry ffi.cdata*
---@param take fun(piece: string): boolean?
---@return string? problem
function helper.fetch(registry, take)
  if not host.can_yield() then
    return fetch_blocking(registry, take)
  end
  local path, problem = await_helper(registry)
  if not path then
    return problem
  end
  local socket = ngx.socket.tcp()
  local ok, failure = pcall(request, socket, path, take)
  socket:close()
  return not ok and tostring(failure) or nil
end

return helper

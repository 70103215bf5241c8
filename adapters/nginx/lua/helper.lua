-- Fetches the page from the helper, which is a process of its own.

local ffi = require("ffi")
local host = require("host")
local libc = require("libc")
local library = require("library")

local C = ffi.C

local TIMEOUT = 30 -- seconds
local SILENCE = 1 -- seconds without an answer, after which the library tests the helper
local START_PAUSE = 0.005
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
local function await_helper(registry, began)
  local out = ffi.new("const char *[1]")
  local has_failed = false
  while ngx.now() < began + TIMEOUT do
    local was_silent = ngx.now() >= began + SILENCE and 1 or 0
    local status = library.calls.shmetrics_reach_helper(registry, was_silent, out, library.failure)
    if status == C.SHMETRICS_OK then
      return ffi.string(out[0])
    elseif status == C.SHMETRICS_FAILED and has_failed then
      return nil, library.explain()
    end
    -- One that was killed soon after its start is reported once, like one that cannot run.
    has_failed = has_failed or status == C.SHMETRICS_FAILED
    ngx.sleep(START_PAUSE)
  end
  return nil, "the helper did not answer within " .. TIMEOUT .. " seconds"
end

-- Throws the error of a cosocket's call, which fetch catches.
local function must(result, problem)
  return result or error("cannot read the page from the helper: " .. tostring(problem), 0)
end

local function request_head(socket, path)
  socket:settimeout(TIMEOUT * 1000)
  local is_sent = socket:connect("unix:" .. path)
    and socket:send("GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
  return is_sent and socket:receiveuntil("\r\n\r\n")()
end

-- Returns nothing if the helper has died or is silent. A cosocket's own timeout would go to the error log.
local function head_within(seconds, socket, path)
  local asking = ngx.thread.spawn(request_head, socket, path)
  local waiting = ngx.thread.spawn(function() ngx.sleep(seconds) end)
  local ok, head = ngx.thread.wait(asking, waiting)
  ngx.thread.kill(asking)
  ngx.thread.kill(waiting)
  return ok and head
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

local function read_body(socket, head, take)
  if not head:find("^HTTP/1.1 200") then
    local reason = must(socket:receive("*a"))
    error("the helper has no page: " .. reason:gsub("%s+$", ""), 0)
  end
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
  local began = ngx.now()
  while true do
    local path, problem = await_helper(registry, began)
    if not path then
      return problem
    end
    local socket = ngx.socket.tcp()
    -- Each try is longer, since a helper that is reading a large segment is silent too.
    local head = head_within(math.min(SILENCE + ngx.now() - began, TIMEOUT / 3), socket, path)
    if head then
      local ok, failure = pcall(read_body, socket, head, take)
      socket:close()
      return not ok and tostring(failure) or nil
    end
    socket:close()
    ngx.sleep(START_PAUSE)
  end
end

return helper

-- The page, and what stands in its place when there is none.

local attach = require("attach")
local helper = require("helper")
local host = require("host")
local local_storage = require("local_storage")
local refresh = require("refresh")

local page = {}

-- Each line keeps its newline.
local function append_lines(lines, text)
  local from = 1
  while from <= #text do
    local to = text:find("\n", from, true) or #text
    lines[#lines + 1] = text:sub(from, to)
    from = to + 1
  end
end

-- Kong prints its stream page after its http page, which has these families already.
local function is_on_every_page(line, error_metric)
  local name = line:match("^# %u+ (%S+)") or line:match("^[^ {]*")
  return name == error_metric or name:find("^shmetrics_") ~= nil
end

-- Wraps take, so that it gets whole lines. A piece can end within a line.
local function by_lines(take)
  local rest = ""
  return function(piece)
    local lines = {}
    append_lines(lines, rest .. piece)
    rest = piece:sub(-1) == "\n" and "" or table.remove(lines)
    return take(lines)
  end
end

local function without_common_families(take, error_metric)
  return by_lines(function(lines)
    local kept = {}
    for _, line in ipairs(lines) do
      if not is_on_every_page(line, error_metric) then
        kept[#kept + 1] = line
      end
    end
    return take(table.concat(kept))
  end)
end

-- Passes the page to take in pieces. Returns a problem, which has been logged, or nothing.
local function render(prometheus, take)
  local ok, problem = attach.keep_up(prometheus)
  if not ok then
    return problem
  end
  for _, metric in ipairs(prometheus._metrics) do
    refresh.finish_own(metric)
  end
  local_storage.prune(prometheus)
  local settings = prometheus._settings
  if settings.is_kongs_stream then
    take = without_common_families(take, settings.error_metric)
  end
  problem = helper.fetch(prometheus._registry, take)
  if problem then
    attach.fail(prometheus, problem)
  else
    prometheus._problem = nil -- so that it is logged if it comes back
  end
  return problem
end

-- A gateway may serve these lines with status 200. The second is no sample, and
-- so fails the scrape. The first is for scrapers that skip what they cannot read.
local function failure_lines(problem)
  if host.is_responding() and not ngx.headers_sent then
    ngx.status = ngx.HTTP_INTERNAL_SERVER_ERROR
  end
  return { "shmetrics_segment_up 0\n", "shmetrics has no page: " .. problem:gsub("%c", " ") .. "\n" }
end

---@param prometheus Prometheus
---@param most_bytes number
---@return string[]? lines each with its newline; nil if the page is longer
function page.lines(prometheus, most_bytes)
  local all = {}
  local append = by_lines(function(lines)
    for _, line in ipairs(lines) do
      all[#all + 1] = line
    end
  end)
  local bytes = 0
  local problem = render(prometheus, function(piece)
    bytes = bytes + #piece
    return bytes <= most_bytes and append(piece)
  end)
  if problem then
    return failure_lines(problem)
  end
  return bytes <= most_bytes and all or nil
end

---@param prometheus Prometheus
---@param write fun(text: string)
function page.write(prometheus, write)
  local problem = render(prometheus, function(piece) write(piece) end)
  if problem then
    write(table.concat(failure_lines(problem)))
  end
end

---Prints the page as it arrives, so that the worker never holds all of it.
---@param prometheus Prometheus
function page.print(prometheus)
  local has_begun = false
  local problem = render(prometheus, function(piece)
    has_begun = true
    local is_client_there = ngx.print(piece) ~= nil
    if is_client_there and host.can_yield() then
      ngx.flush(true)
    end
    return is_client_there
  end)
  if problem and has_begun then
    return ngx.exit(ngx.ERROR) -- breaks the connection, so that the part does not pass for a whole
  elseif problem then
    ngx.print(failure_lines(problem))
  end
end

return page

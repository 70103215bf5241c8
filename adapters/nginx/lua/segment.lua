-- Opens the segment that the settings and the SHMETRICS_ variables name.

local ffi = require("ffi")
local host = require("host")
local libc = require("libc")
local library = require("library")
local log = require("log")

local C = ffi.C
local text = library.text

local MIB = 2 ^ 20
-- The privileged agent's first open waits so long for a worker to create the file.
local AGENT_PATIENCE = 5
local AGENT_PAUSE = 0.01

local segment = {
  ERROR_HELP = "Number of nginx-lua-prometheus errors",
}

-- Drops spaces and quotes around the value, as the library does.
local function variable(name)
  local trimmed = (os.getenv(name) or ""):match("^%s*(.-)%s*$")
  local value = trimmed:match('^"(.*)"$') or trimmed:match("^'(.*)'$") or trimmed
  return value ~= "" and value or nil
end

-- Two nginx instances can have one dictionary name, and so one usual path.
local function claim(usual)
  local remedy = "give each its own path with the option segment or with SHMETRICS_SEGMENT"
  local path = ffi.new("shmetrics_text")
  local status = library.calls.shmetrics_claim_path(usual, "nginx", host.config_file(), path, library.failure)
  local note = library.explain()
  if status ~= C.SHMETRICS_OK then
    return nil, note .. "; " .. remedy
  elseif note ~= "" then
    ngx.log(ngx.ERR, "shmetrics: ", note, "; to choose, ", remedy) -- nginx drops warnings by default
  end
  return libc.take_text(path)
end

-- Returns "" to leave the path to SHMETRICS_SEGMENT.
local function path_of(settings)
  local named = variable("SHMETRICS_SEGMENT")
  if settings.segment ~= "" or named and not settings.is_kongs_stream then
    return settings.segment
  end
  local path = named or settings.default_segment
  -- Kong's stream subsystem gives one metric name other labels than http does, and so needs a file of its own.
  if settings.is_kongs_stream then
    path = path:gsub("[^/]*$", "stream_%0", 1)
  end
  if named then
    return path
  end
  return claim(path)
end

-- People raise a full dictionary tenfold, which the library's ceiling of four times the size would not allow.
-- A twelfth of the ceiling takes memory at once, so only small dictionaries get more.
local function max_size_of(settings)
  local is_sized_by_dict = settings.size == 0 and not variable("SHMETRICS_SIZE")
  local roomy = math.min(16 * settings.dict_size, 256 * MIB)
  if settings.max_size == 0 and is_sized_by_dict and roomy > 4 * settings.dict_size then
    return roomy
  end
  return settings.max_size
end

local function try_open(settings, registry)
  settings.program = variable("SHMETRICS_PROGRAM") or "nginx " .. host.config_file() -- keeps the string alive
  local master = host.master_pid()
  local config = library.new_struct("shmetrics_config", {
    options = {
      path = text(settings.path),
      error_metric = text(settings.error_metric),
      group = text(settings.group),
      size = settings.size,
      mode = settings.mode,
      -- The workers could not open a file of root's.
      follow = host.in_privileged_agent() and 1 or 0,
    },
    default_size = settings.dict_size,
    max_size = max_size_of(settings),
    error_help = text(segment.ERROR_HELP),
    program = text(settings.program),
    run = master and library.calls.shmetrics_run_of(master) or 0, -- 0 goes by whether any worker is alive
    clear_on_restart = settings.clear_on_restart,
    keep_log = 1,
    return_refusals = 1,
  })
  return library.calls.shmetrics_open_with(config, registry, library.failure)
end

-- A relative path would depend on the folder that nginx was started from.
local function path_problem(settings)
  local path = variable("SHMETRICS_SEGMENT")
  if settings.segment == "" and path and not path:find("^/") then
    return "SHMETRICS_SEGMENT is " .. log.quote(path) .. ", and must be an absolute path"
  end
end

local patience_left = AGENT_PATIENCE

---@param settings Settings
---@return ffi.cdata*? registry
---@return string? problem
function segment.open(settings)
  local problem = path_problem(settings) or library.load()
  if problem then
    return nil, problem
  end
  settings.path, problem = path_of(settings) -- keeps the string alive
  if problem then
    return nil, problem
  end
  local registry = ffi.new("shmetrics_registry[1]")
  local status = try_open(settings, registry)
  -- APISIX's agent renders the page as it starts, and caches that. It serves no requests, so it can wait.
  while status == C.SHMETRICS_MISSING and patience_left > 0 do
    libc.sleep(AGENT_PAUSE)
    patience_left = patience_left - AGENT_PAUSE
    status = try_open(settings, registry)
  end
  if status == C.SHMETRICS_MISSING then
    return nil, "no worker has created the segment; their lines in the error log say why"
  elseif status ~= C.SHMETRICS_OK then
    return nil, library.explain()
  end
  return registry[0]
end

return segment

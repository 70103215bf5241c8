-- What kind of process and phase the caller is in.

local ffi = require("ffi")
local libc = require("libc")

ffi.cdef([[
  extern int shmetrics_ngx_argc asm("ngx_argc");
  extern const char **shmetrics_ngx_argv asm("ngx_argv");
]])

local host = {
  -- Kong keeps the module under a name of its own.
  is_kong = ... == "kong.plugins.prometheus.prometheus",
}

local YIELDING_PHASES = {
  server_rewrite = true, rewrite = true, access = true, preread = true, content = true, timer = true,
}
local RESPONDING_PHASES = { server_rewrite = true, rewrite = true, access = true, content = true }

---@return boolean
function host.in_master()
  return ngx.get_phase() == "init"
end

---Says whether the caller may print a response.
---@return boolean
function host.is_responding()
  return ngx.config.subsystem == "http" and RESPONDING_PHASES[ngx.get_phase()] ~= nil
end

-- nginx's coroutine module has no isyieldable. Of the C functions, only pcall and xpcall let a yield pass.
local function is_below_c()
  for level = 2, math.huge do
    local frame = debug.getinfo(level, "Sf")
    if not frame then
      return false
    elseif frame.what == "C" and frame.func ~= pcall and frame.func ~= xpcall then
      return true
    end
  end
end

---Is false in some phases, and below a C function such as require.
---@return boolean
function host.can_yield()
  return YIELDING_PHASES[ngx.get_phase()] ~= nil and not is_below_c()
end

---OpenResty's privileged agent, which APISIX and Kong start, stays root.
---@return boolean
function host.in_privileged_agent()
  local ok, kind = pcall(function() return require("ngx.process").type() end)
  return ok and kind == "privileged agent"
end

---Kong's stream subsystem uses the same name as http, and a proxy in ngx.shared maps it to another dictionary.
---@param dict_name string
---@return boolean
function host.is_kongs_stream(dict_name)
  local is_proxied = ngx.shared[dict_name] ~= nil and rawget(ngx.shared, dict_name) == nil
  return ngx.config.subsystem == "stream" and (host.is_kong or is_proxied)
end

-- nginx writes its title over the command line, but keeps a copy for a binary upgrade.
local function config_argument()
  local count, words = ffi.C.shmetrics_ngx_argc, ffi.C.shmetrics_ngx_argv
  for i = count - 1, 1, -1 do
    local attached = ffi.string(words[i]):match("^%-q?c(.*)")
    if attached then
      return attached == "" and i + 1 < count and ffi.string(words[i + 1]) or attached
    end
  end
end

local function resolve(path, folder)
  return path:find("^/") and path or folder .. "/" .. path
end

---Returns the path of nginx.conf, which names an instance through reloads, binary upgrades and restarts.
---@return string
function host.config_file()
  local file = config_argument() or ngx.config.nginx_configure():match("%-%-conf%-path=(%S+)") or "conf/nginx.conf"
  local prefix = resolve(ngx.config.prefix(), libc.read_link("/proc/self/cwd"))
  return (resolve(file, prefix):gsub("/+", "/"))
end

---@return integer? pid nil if this nginx does not say
function host.master_pid()
  local ok, master = pcall(function() return require("ngx.process").get_master_pid() end)
  return ok and master or nil
end

return host

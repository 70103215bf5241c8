-- Calls the module as APISIX does. Debian's nginx has no privileged agent, so worker 0 poses as one.

local apisix = {}

local prometheus
local metrics = {}

local function render()
  metrics.node_info:set(1, { "host" })
  return table.concat(prometheus:metric_data())
end

-- The agent renders the page as it starts, and the workers serve that copy.
function apisix.init_worker()
  local is_agent = ngx.worker.id() == 0
  if is_agent then
    local process = require("ngx.process")
    process.type = function() return "privileged agent" end
  else
    os.execute("sleep 0.5") -- the agent is the first to start
  end
  prometheus = require("prometheus").init("prometheus-metrics", "apisix_")
  metrics.node_info = prometheus:gauge("node_info", "Info of APISIX node", { "hostname" })
  if is_agent then
    ngx.shared["prometheus-cache"]:set("page", render())
  end
end

function apisix.serve()
  ngx.print(ngx.shared["prometheus-cache"]:get("page"))
end

return apisix

-- Calls the module as APISIX does. Debian's nginx has no privileged agent, so worker 0 poses as one.

local BUCKETS = { 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 30000, 60000 }

local metrics = {}
local apisix = { metrics = metrics }

local cache = ngx.shared["prometheus-cache"]
local prometheus

-- The agent renders the page as it starts and then in a timer, and the workers serve that copy.
function apisix.refresh()
  metrics.node_info:set(1, { "host" })
  local _, problem = cache:set("page", table.concat(prometheus:metric_data()))
  if problem then
    ngx.log(ngx.ERR, "cannot cache the page: ", problem)
  end
end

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
  metrics.status = prometheus:counter("http_status", "Status codes", { "code", "llm_model" })
  metrics.latency = prometheus:histogram("http_latency", "Latency", { "type", "llm_model" }, BUCKETS)
  if is_agent then
    apisix.refresh()
  end
end

-- A client chooses the model.
function apisix.log(model)
  metrics.status:inc(1, { "200", model })
  metrics.latency:observe(3, { "request", model })
end

function apisix.serve()
  ngx.header.content_type = "text/plain"
  local page = cache:get("page")
  ngx.status = page and 200 or 500
  ngx.print(page or "no page in the cache")
  return ngx.exit(ngx.status)
end

return apisix

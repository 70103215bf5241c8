-- Is what Kong's command line does under resty: it mocks every dictionary, and loads the plugin in a timer.

local Mock = {}
Mock.__index = Mock

function Mock.capacity() return 0 end
function Mock.free_space() return 0 end
function Mock.flush_all() end
function Mock.set() return true end
function Mock.get() end

return function()
  ngx.shared = setmetatable({}, {
    __index = function(shared, name)
      shared[name] = setmetatable({}, Mock)
      return shared[name]
    end,
  })
  local kong = require("kong")
  kong.init_worker()
  kong.http.bandwidth:inc(1, { "route", "consumer" })
  ngx.shared.prometheus_metrics:flush_all()
  kong.http.prometheus:metric_data(function() end)
end

-- Reads the value of a variable such as $upstream_response_time. nginx joins the attempts
-- of a request with ", " and its upstreams with " : ", and writes "-" for a missing number.

local list = {}

---@param text any
---@return number? sum nil if the text has no number
---@return boolean is_list false if the text is anything else
function list.sum(text)
  if type(text) ~= "string" then
    return nil, false
  elseif text == "-" then
    return nil, true
  end
  local sum
  -- Without the space, 1,5 or 12:30 is no list. nginx can leave the last item empty.
  for item in (text .. ", "):gmatch("(.-)[,:] ") do
    local number = tonumber(item)
    if number then
      sum = (sum or 0) + number
    elseif not item:find("^%s*%-?%s*$") then
      return nil, false
    end
  end
  -- Or 0.1 and 0.2 would miss the bucket of 0.3.
  return sum and tonumber(("%.15g"):format(sum)), true
end

return list

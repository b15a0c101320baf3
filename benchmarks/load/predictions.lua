-- An address that ends in "?" gets a K-Means configuration that no earlier request had, and one that ends in "=" a number.
local count = 0
local first_input = 5e7 + os.time() % 1000 * 1e6

function request()
  if wrk.path:sub(-1) == "=" then
    count = count + 1
    return wrk.format(nil, wrk.path .. (1 + count / 1000))
  end
  if wrk.path:sub(-1) ~= "?" then
    return wrk.format()
  end
  count = count + 1
  local query = string.format("vms=%d&cpus=%d&ram=%d&input=%d", 1 + count % 16, 1 + count % 7, 2 + count % 13, first_input + count)
  return wrk.format(nil, wrk.path .. query)
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failures, summary.duration, latency:percentile(99))
end

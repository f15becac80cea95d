-- Visitors, for wrk: most look at a book, some search, and a few want the bestsellers.
local count = 0

function request()
  count = count + 1
  if count % 500 == 100 then
    return wrk.format("GET", "/bestsellers")
  elseif count % 20 == 0 then
    return wrk.format("GET", "/search?q=harbour")
  end
  return wrk.format("GET", "/books/" .. math.random(100))
end

-- Recursion, sorting and string work: about two seconds, or as many rounds as the argument says.
local function fibonacci(n)
  return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local checksum = 0
for round = 1, tonumber(arg[1] or 45) do
  local words = {}
  for i = 1, 20000 do
    words[i] = string.format("%x", (i * 2654435761 + round) % 4294967296)
  end
  table.sort(words, function(a, b) return a > b end)
  checksum = checksum + fibonacci(27) + #table.concat(words):gsub("a", "bb")
end
print(checksum)

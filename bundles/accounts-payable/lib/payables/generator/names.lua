-- The words from which firms, people and goods are made up.
local names = {}

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    table.insert(list, word)
  end
  return list
end

-- A firm's name is one of each, so there are 4,096.
names.HEADS = words [[Alder Amber Ash Barley Birch Bram Briar Bright Cedar Cinder Clover Cobble Copper Crane Dapple Dun
  Elder Ember Fallow Fen Finch Flint Gale Glim Gorse Hazel Heron Holly Iron Ivy Juniper Kestrel Lark Linden Maple Marl
  Mist Moss Nettle Oaken Otter Pebble Pike Plover Quill Raven Reed Rowan Rush Sable Sedge Slate Sorrel Tansy Teal
  Thistle Umber Vetch Wick Willow Winter Wren Yarrow Yew]]
names.TAILS = words [[acre bank barrow beck bourne brook burn bury by cliff combe cote court crest croft cross dale dell
  den down field fold ford garth gate glade glen grove hall haven heath hithe hollow holm holt hurst keep knoll lea ley
  lock march mead mere mill moor mount point pool reach ridge rise shaw shore side spring stead stone thorpe vale ward
  well wharf worth]]
names.BUSINESSES = words [[Bakeries Boatworks Breweries Ceramics Clinics Cycles Dairies Engineering Foods Furniture
  Games Hotels Instruments Joinery Laboratories Logistics Nurseries Optics Publishing Robotics Studios Textiles
  Theatres]]
names.FIRST = words [[Abena Adil Aiko Alba Anders Anika Bao Beatriz Callum Chidi Dalia Dmitri Elif Emeka Esme Farah
  Felix Goran Greta Hamid Ines Isak Jamal Joana Kaveh Keiko Lars Leila Malik Marta Mateo Mei Nadia Nikhil Olga Omar
  Paloma Quentin Rafael Rhea Sanjay Signe Tariq Thea Uma Viktor Wanjiru Xavier Yara Zoltan]]
names.LAST = words [[Abara Almeida Bergstrom Bianchi Castell Chaudhry Dang Delacroix Eze Farrow Fujita Gallo Haddad
  Halloran Ibarra Iyer Jansen Kaplan Kovac Lindqvist Mbeki Moreau Nakamura Novak Odell Okoro Pereira Quist Rahimi Reyes
  Sandoval Soto Tanaka Thorne Ueda Varga Vogel Whitlock Yilmaz Zielinski]]
names.STREETS = words "Road Street Lane Way Avenue Quay Yard Parade"

-- Each of `goods` is a description and its usual price in whole units.
local function trade(titles, account, services, goods)
  local listed = {}
  for description, price in goods:gmatch("%s*([^=;]+)=(%d+)") do
    table.insert(listed, { description = description, price = tonumber(price) * 100 })
  end
  return { titles = words(titles), account = account, services = services, goods = listed }
end

names.TRADES = {
  trade("Stationers Paper", "6100", { "Shredding service", "Archive storage" },
    [[Copy paper, A4, box=24; Toner cartridge=86; Lever arch file=4; Envelopes (500)=19; Whiteboard=64; Desk tray=7;
      Label roll=11; Notebook, ruled=3; Heavy stapler=28]]),
  trade("Computing Systems", "6200", { "Server hosting", "Support retainer" },
    [[Monitor, 27 inch=240; Docking station=135; Keyboard=38; Network switch=310; Patch cable, 3 m=5; Headset=72;
      Solid-state drive=95; Webcam=54; Label printer=180]]),
  trade("Packaging Cartons", "5100", { "Pallet collection", "Warehouse space" },
    [[Double-wall carton=2; Stretch film, roll=14; Packing tape (36)=41; Wooden pallet=17; Bubble wrap, roll=29;
      Strapping kit=88; Padded mailer (100)=33; Edge protector (50)=21; Tape dispenser=12]]),
  trade("Metals Fasteners", "5000", { "Tool sharpening", "Scrap removal" },
    [[Steel sheet, 2 mm=58; Aluminium bar=31; Hex bolts M8 (200)=22; Copper pipe, 3 m=27; Welding wire=46; Hinge set=9;
      Ball bearing=13; Threaded rod=6; Angle bracket (20)=18]]),
  trade("Hygiene Cleaning", "6300", { "Office cleaning", "Window cleaning" },
    [[Floor cleaner, 5 l=16; Paper towels, case=27; Hand soap, case=23; Mop and bucket=35; Bin liners (200)=14;
      Entrance mat=62; Vacuum cleaner=210; Nitrile gloves (100)=9; Air filter=44]]),
  trade("Catering Provisions", "6400", { "Canteen service", "Water cooler rental" },
    [[Coffee beans, 1 kg=21; Tea, catering pack=15; Oat milk, case=19; Fruit box=32; Paper cups (1000)=48; Kettle=39;
      Biscuit tin=12; Water filter=26; Café table=145]]),
  trade("Print Signs", "6500", { "Design retainer", "Poster site rental" },
    [[Brochures (500)=190; Roller banner=78; Business cards (250)=24; Window decal=36; Poster, A1=11; Lanyards (50)=43;
      Canvas bags (25)=67; Shop sign=320; Stickers (1000)=55]]),
  trade("Electrical Lighting", "6300", { "Alarm monitoring", "Lift maintenance" },
    [[LED panel=42; Cable reel, 50 m=69; Circuit breaker=15; Emergency light=51; Socket, double=8; Motion sensor=29;
      Conduit, 3 m=4; Fuse box=125; Extension lead=13]]),
  trade("Workwear Safety", "6400", { "Laundry service", "First aid cover" },
    [[Safety boots=64; Hi-vis jacket=27; Hard hat=12; Ear defenders=18; Overalls=39; First aid kit=33; Goggles=7;
      Fire extinguisher=58; Harness=115]]),
  trade("Timber Boards", "5000", { "Kiln hire", "Yard storage" },
    [[Plywood, 18 mm=47; Oak plank=36; Pine batten=5; Wood glue, 5 l=29; Veneer sheet=22; Varnish, 5 l=54;
      Dowels (500)=16; Fibreboard=25; Sanding belts (10)=19]]),
}

return names

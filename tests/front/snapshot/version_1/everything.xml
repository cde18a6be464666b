<?xml version="1.0" encoding="UTF-8"?>
<mo_snapshot version="1" opset="29">
 <weights size="96" sha256="45a99655901702d55ab6284a18aed6a5e16677181d16c7a7517b68c2ae2c0c7a" />
 <header ir_version="10" producer_name="loom">
  <metadata_props key="classes" value="a,b" />
 </header>
 <import domain="" version="13" />
 <op_type name="Add" since="14" read_at="13" />
 <op_type name="Cast" since="28" read_at="13" />
 <op_type name="Concat" since="13" read_at="13" />
 <op_type name="Div" since="14" read_at="13" />
 <op_type name="Gather" since="13" read_at="13" />
 <op_type name="If" since="25" read_at="13" />
 <op_type name="MatMul" since="13" read_at="13" />
 <op_type name="MaxPool" since="22" read_at="13" />
 <op_type name="Mul" since="14" read_at="13" />
 <op_type name="Neg" since="13" read_at="13" />
 <op_type name="Pow" since="15" read_at="13" />
 <op_type name="ReduceMean" since="18" read_at="13" />
 <op_type name="SequenceConstruct" since="11" read_at="13" />
 <op_type name="Sqrt" since="13" read_at="13" />
 <op_type name="Sub" since="14" read_at="13" />
 <op_type name="Transpose" since="25" read_at="13" />
 <op_type name="Unsqueeze" since="25" read_at="13" />
 <symbol id="s0" name="N" min="0" />
 <symbol id="s1" name="M" min="0" />
 <fact dim="s1" equals="s0" />
 <constant name="w" dtype="float" shape="8 3" offset="0" />
 <constant name="constant" dtype="int64" shape="1" values="0" />
 <constant name="words" dtype="string" shape="2">
  <item value="a" />
  <item value="b" />
 </constant>
 <graph>
  <header name="g" />
  <input name="x" dtype="float" shape="s0 4">
   <declared dtype="float" shape="s0 4">
    <value_info name="x">
     <type>
      <tensor_type elem_type="1">
       <shape>
        <dim dim_param="N" />
        <dim dim_value="4" />
       </shape>
      </tensor_type>
     </type>
    </value_info>
   </declared>
  </input>
  <input name="z" dtype="float" shape="s0 4">
   <declared dtype="float" shape="s1 4">
    <value_info name="z">
     <type>
      <tensor_type elem_type="1">
       <shape>
        <dim dim_param="M" />
        <dim dim_value="4" />
       </shape>
      </tensor_type>
     </type>
    </value_info>
   </declared>
  </input>
  <input name="gain" dtype="float" shape="4">
   <declared dtype="float" shape="4">
    <default dtype="float" shape="4" values="1.0 2.0 3.0 4.0" />
    <value_info name="gain">
     <type>
      <tensor_type elem_type="1">
       <shape>
        <dim dim_value="4" />
       </shape>
      </tensor_type>
     </type>
    </value_info>
   </declared>
  </input>
  <input name="flag" dtype="bool" shape="">
   <declared dtype="bool" shape="">
    <value_info name="flag">
     <type>
      <tensor_type elem_type="9">
       <shape />
      </tensor_type>
     </type>
    </value_info>
   </declared>
  </input>
  <op type="Concat" name="join">
   <in name="x" />
   <in name="z" />
   <attribute name="axis" int="1" />
   <out name="both" dtype="float" shape="s0 8" />
  </op>
  <op type="mo::Standardize" name="Div_8">
   <source name="Div_8" />
   <source name="Sqrt_7" />
   <source name="Add_6" />
   <source name="ReduceMean_5" />
   <source name="Pow_4" />
   <source name="Sub_3" />
   <source name="mean" />
   <in name="both" />
   <attribute name="axes" ints="0" />
   <attribute name="epsilon" float="9.999999747378752e-06" />
   <out name="normal" dtype="float" shape="s0 8" />
  </op>
  <op type="MatMul" name="dense">
   <in name="normal" />
   <in name="w" />
   <out name="y" dtype="float" shape="s0 3" />
  </op>
  <op type="Transpose" name="Transpose_10">
   <in name="x" />
   <out name="planes" dtype="float" shape="4 s0" />
  </op>
  <op type="Unsqueeze" name="Unsqueeze_11">
   <in name="planes" />
   <in name="constant" />
   <out name="image" dtype="float" shape="1 4 s0" />
  </op>
  <op type="MaxPool" name="MaxPool_12">
   <in name="image" />
   <attribute name="kernel_shape" ints="2" />
   <attribute name="strides" ints="2" />
   <out name="half" dtype="float" shape="1 4 max(1,div(s0,2))" />
  </op>
  <op type="If" name="If_13">
   <in name="flag" />
   <attribute name="then_branch">
    <graph>
     <header name="a" />
     <op type="Mul" name="Mul_14">
      <in name="x" />
      <in name="gain" />
      <out name="p" dtype="float" shape="s0 4" />
     </op>
     <output name="p" data="p">
      <declared dtype="float">
       <value_info name="p">
        <type>
         <tensor_type elem_type="1">
          <shape>
           <dim />
           <dim dim_value="4" />
          </shape>
         </tensor_type>
        </type>
       </value_info>
      </declared>
     </output>
    </graph>
   </attribute>
   <attribute name="else_branch">
    <graph>
     <header name="b" />
     <op type="Neg" name="Neg_15">
      <in name="z" />
      <out name="q" dtype="float" shape="s0 4" />
     </op>
     <output name="q" data="q">
      <declared dtype="float">
       <value_info name="q">
        <type>
         <tensor_type elem_type="1">
          <shape>
           <dim />
           <dim dim_value="4" />
          </shape>
         </tensor_type>
        </type>
       </value_info>
      </declared>
     </output>
    </graph>
   </attribute>
   <out name="picked" dtype="float" shape="s0 4" />
  </op>
  <op type="SequenceConstruct" name="SequenceConstruct_16">
   <in name="x" />
   <in name="z" />
   <out name="items">
    <container>
     <sequence_type>
      <elem_type>
       <tensor_type elem_type="1" />
      </elem_type>
     </sequence_type>
    </container>
   </out>
  </op>
  <op type="Cast" name="Cast_17">
   <in name="flag" />
   <attribute name="to" int="7" />
   <out name="index" dtype="int64" shape="" />
  </op>
  <op type="Gather" name="Gather_18">
   <in name="words" />
   <in name="index" />
   <out name="word" dtype="string" shape="" />
  </op>
  <output name="y" data="y">
   <declared>
    <value_info name="y" />
   </declared>
  </output>
  <output name="half" data="half">
   <declared>
    <value_info name="half" />
   </declared>
  </output>
  <output name="picked" data="picked">
   <declared dtype="float">
    <value_info name="picked">
     <type>
      <tensor_type elem_type="1">
       <shape>
        <dim />
        <dim dim_value="4" />
       </shape>
      </tensor_type>
     </type>
    </value_info>
   </declared>
  </output>
  <output name="items" data="items">
   <declared>
    <value_info name="items" />
   </declared>
  </output>
  <output name="word" data="word">
   <declared>
    <value_info name="word" />
   </declared>
  </output>
 </graph>
</mo_snapshot>
